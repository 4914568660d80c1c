<!-- The SO-101 follower. The boxes collide, and so_parts.py adds what is drawn.
     Lengths, masses and inertias are those that The Robot Studio
     publishes (SO-ARM100, Apache-2.0). At zero every link's frame is parallel to the base's: x forward,
     z up. Servo values are the stock ones, which a fit replaces. -->
<mujoco model="so101">
  <compiler angle="radian"/>
  <default>
    <joint damping="0.6" frictionloss="0.052" armature="0.028"/>
    <position kp="998.22" kv="2.731" forcerange="-2.94 2.94" inheritrange="1"/>
    <geom type="box" conaffinity="0" rgba="0.93 0.76 0.2 1"/>
    <default class="motor"><geom rgba="0.15 0.15 0.17 1"/></default>
  </default>
  <worldbody>
    <body name="base">
      <inertial mass="0.147" pos="0.013718 -0.000052 0.033484"
                fullinertia="114.686e-6 136.117e-6 130.364e-6 -0.460e-6 4.972e-6 0.098e-6"/>
      <geom pos="0.021 0 0.007" size="0.043 0.055 0.009"/>
      <geom pos="0.006 0 0.042" size="0.036 0.025 0.027"/>
      <body name="shoulder" pos="0.038835 0 0.0624">
        <joint name="shoulder_pan" axis="0 0 -1" range="-1.91986 1.91986"/>
        <inertial mass="0.100006" pos="0.03076 -0.000017 0.025271"
                  fullinertia="83.759e-6 81.040e-6 23.978e-6 -0.076e-6 -1.163e-6 -0.155e-6"/>
        <geom pos="0.033 0 -0.004" size="0.015 0.025 0.042"/>
        <geom class="motor" pos="0.0304 0 0.042" size="0.0124 0.02 0.0227"/>
        <body name="upper_arm" pos="0.030399 -0.018278 0.0542">
          <joint name="shoulder_lift" axis="0 1 0" range="-1.74533 1.74533"/>
          <inertial mass="0.103" pos="0.008382 0.018409 0.089847"
                    fullinertia="147.318e-6 142.487e-6 40.800e-6 -0.009e-6 -19.782e-6 0.040e-6"/>
          <geom pos="0 0.019 0.055" size="0.012 0.032 0.067"/>
          <geom class="motor" pos="0.0155 0.0183 0.1126" size="0.0227 0.02 0.0124"/>
          <body name="lower_arm" pos="0.028 0 0.11257">
            <joint name="elbow_flex" axis="0 1 0" range="-1.69 1.69"/>
            <inertial mass="0.104" pos="0.09807 0.018283 0.003244"
                      fullinertia="28.744e-6 145.29e-6 159.844e-6 -1.264e-6 -7.412e-6 -0.049e-6"/>
            <geom pos="0.053 0.02 0" size="0.065 0.031 0.012"/>
            <geom class="motor" pos="0.1224 0.0183 0.0052" size="0.0227 0.02 0.0124"/>
            <body name="wrist" pos="0.1349 0 0.0052">
              <joint name="wrist_flex" axis="0 1 0" range="-1.65806 1.65806"/>
              <inertial mass="0.079" pos="0.038614 0.028116 0.000103"
                        fullinertia="25.391e-6 21.0e-6 36.826e-6 -3.641e-6 0.018e-6 0.053e-6"/>
              <geom pos="0.008 0.022 0" size="0.02 0.031 0.014"/>
              <geom class="motor" pos="0.043 0.03 0" size="0.018 0.0227 0.0124"/>
              <body name="hand" pos="0.0611 0.0181 0">
                <joint name="wrist_roll" axis="-1 0 0" range="-2.74385 2.84121"/>
                <inertial mass="0.087" pos="0.025187 0.000234 0.000226"
                          fullinertia="34.506e-6 43.361e-6 27.514e-6 -0.227e-6 5.731e-6 0.437e-6"/>
                <!-- The hand is mounted 2.79 degrees off square. -->
                <frame euler="0.04868 0 0">
                  <geom pos="0.019 0 -0.003" size="0.018 0.024 0.032"/>
                  <geom pos="0.055 0 -0.022" size="0.02 0.011 0.008"/>
                  <geom name="pad_fixed_finger" pos="0.0845 0 -0.0142" size="0.0095 0.007 0.0043"/>
                  <geom name="pad_fixed_tip" pos="0.0992 0 -0.0109" size="0.0052 0.005 0.003"/>
                  <site name="tool" pos="0.0992 0 -0.0079"/>
                  <body name="jaw" pos="0.0234 0.0188 0.0202">
                    <joint name="gripper" axis="0 -1 0" range="-0.2026 1.74533"/>
                    <inertial mass="0.012" pos="0.030024 -0.019276 -0.001575"
                              fullinertia="1.890e-6 5.287e-6 6.614e-6 -0.110e-6 0.320e-6 0.006e-6"/>
                    <geom pos="0.022 -0.0188 0" size="0.03 0.014 0.008"/>
                    <geom name="pad_moving_finger" pos="0.0618 -0.0188 -0.006" size="0.0098 0.007 0.0043"/>
                    <geom name="pad_moving_tip" pos="0.0768 -0.0188 -0.0093" size="0.0052 0.005 0.003"/>
                    <site name="jaw_tip" pos="0.0768 -0.0188 -0.0123"/>
                  </body>
                </frame>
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
