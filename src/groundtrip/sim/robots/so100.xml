<!-- The SO-100 follower. The boxes collide, and so_parts.py adds what is drawn.
     Lengths, masses and inertias are those that The Robot Studio
     publishes (SO-ARM100, Apache-2.0). Its zero pose, axes and stock servos are those of so101.xml. -->
<mujoco model="so100">
  <compiler angle="radian"/>
  <default>
    <joint damping="0.6" frictionloss="0.052" armature="0.028"/>
    <position kp="998.22" kv="2.731" forcerange="-2.94 2.94" inheritrange="1"/>
    <geom type="box" conaffinity="0" rgba="0.93 0.76 0.2 1"/>
    <default class="motor"><geom rgba="0.15 0.15 0.17 1"/></default>
  </default>
  <worldbody>
    <body name="base">
      <inertial mass="0.2" pos="0.015 0 0.03" diaginertia="150e-6 150e-6 150e-6"/>
      <geom pos="0.024 0 0.008" size="0.04 0.045 0.008"/>
      <geom pos="0.002 0 0.044" size="0.022 0.022 0.028"/>
      <geom pos="0.04 0 0.048" size="0.019 0.019 0.01"/>
      <body name="shoulder" pos="0.0452 0 0.0165">
        <joint name="shoulder_pan" axis="0 0 -1" range="-2 2"/>
        <inertial mass="0.119226" pos="0.03109 -0.00009 0.0591" diaginertia="31.371e-6 59.428e-6 58.998e-6"/>
        <geom pos="0.033 0 0.044" size="0.017 0.026 0.042"/>
        <geom pos="0.004 0 0.055" size="0.016 0.014 0.006"/>
        <geom class="motor" pos="0.0306 0 0.099" size="0.0124 0.019 0.014"/>
        <body name="upper_arm" pos="0.0306 0 0.1025">
          <joint name="shoulder_lift" axis="0 1 0" range="-1.8 1.7"/>
          <inertial mass="0.162409" pos="0.00311 -0.00002 0.07018" diaginertia="70.152e-6 213.312e-6 167.164e-6"/>
          <geom pos="0 -0.026 0.012" size="0.012 0.007 0.024"/>
          <geom pos="0 0.026 0.012" size="0.012 0.007 0.024"/>
          <geom pos="0 0 0.083" size="0.012 0.03 0.047"/>
          <geom class="motor" pos="0.026 0 0.1126" size="0.014 0.018 0.0124"/>
          <body name="lower_arm" pos="0.028 0 0.11257">
            <joint name="elbow_flex" axis="0 1 0" range="-1.6 1.6"/>
            <inertial mass="0.147968" pos="0.0768 -0.0034 0.00138" diaginertia="48.424e-6 138.803e-6 107.748e-6"/>
            <geom pos="0.012 -0.026 0" size="0.024 0.009 0.012"/>
            <geom pos="0.012 0.021 0" size="0.024 0.005 0.012"/>
            <geom pos="0.064 -0.003 0" size="0.028 0.028 0.012"/>
            <geom pos="0.105 0 0.0035" size="0.014 0.026 0.0185"/>
            <geom class="motor" pos="0.133 0 0.0052" size="0.014 0.018 0.0124"/>
            <body name="wrist" pos="0.1349 0 0.0052">
              <joint name="wrist_flex" axis="0 1 0" range="-1.8 1.77"/>
              <inertial mass="0.0661321" pos="0.03523 -0.00853 -0.00002" diaginertia="23.904e-6 34.54e-6 19.47e-6"/>
              <geom pos="0.005 -0.025 0" size="0.017 0.006 0.011"/>
              <geom pos="0.005 0.023 0" size="0.017 0.005 0.011"/>
              <geom pos="0.041 -0.0035 0" size="0.021 0.031 0.016"/>
              <body name="hand" pos="0.0601 0 0">
                <joint name="wrist_roll" axis="-1 0 0" range="-3.1416 3.1416"/>
                <inertial mass="0.0929859" pos="0.02802 0.00048 0.00552" diaginertia="46.41e-6 50.314e-6 27.296e-6"/>
                <geom pos="0.02 0 -0.009" size="0.018 0.024 0.022"/>
                <geom class="motor" pos="0.0244 0 0.021" size="0.0124 0.018 0.01"/>
                <geom pos="0.056 0 -0.021" size="0.02 0.011 0.008"/>
                <geom name="pad_fixed_finger" pos="0.0855 0 -0.0142" size="0.0105 0.007 0.0043"/>
                <geom name="pad_fixed_tip" pos="0.1012 0 -0.0109" size="0.0052 0.005 0.003"/>
                <site name="tool" pos="0.1012 0 -0.0079"/>
                <body name="jaw" pos="0.0244 0 0.0202">
                  <joint name="gripper" axis="0 -1 0" range="-0.2 2"/>
                  <inertial mass="0.0202444" pos="0.03035 0.00045 -0.00162" diaginertia="2.995e-6 8.997e-6 11.127e-6"/>
                  <geom pos="0.022 0 0" size="0.03 0.014 0.008"/>
                  <geom name="pad_moving_finger" pos="0.0623 0 -0.006" size="0.0103 0.007 0.0043"/>
                  <geom name="pad_moving_tip" pos="0.0778 0 -0.0093" size="0.0052 0.005 0.003"/>
                  <site name="jaw_tip" pos="0.0778 0 -0.0123"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="shoulder_pan" joint="shoulder_pan"/>
    <position name="shoulder_lift" joint="shoulder_lift"/>
    <position name="elbow_flex" joint="elbow_flex"/>
    <position name="wrist_flex" joint="wrist_flex"/>
    <position name="wrist_roll" joint="wrist_roll"/>
    <position name="gripper" joint="gripper"/>
  </actuator>
</mujoco>
