<mujoco model="so101">
  <compiler angle="radian"/>

  <default>
    <joint armature="0.028" damping="0.6" frictionloss="0.052"/>
    <geom type="box" contype="0" conaffinity="0" rgba="0.93 0.76 0.2 1"/>
    <general forcerange="-2.94 2.94" input="pos" biastype="affine" gainprm="998.22" biasprm="0 -998.22 -2.731"/>
    <default class="motor">
      <geom rgba="0.15 0.15 0.17 1"/>
    </default>
  </default>

  <worldbody>
    <body name="base">
      <inertial pos="0.013718 -5.2e-05 0.033484" quat="0.42049 0.55879 0.571963 0.42872" mass="0.147" diaginertia="0.000136127 0.000131808 0.000113233"/>
      <geom name="geom0" size="0.043 0.055 0.009" pos="0.021 0 0.007"/>
      <geom name="geom1" size="0.036 0.025 0.027" pos="0.006 0 0.042"/>
      <body name="shoulder" pos="0.038835 0 0.0624">
        <inertial pos="0.03076 -1.7e-05 0.025271" quat="0.999864 -0.00149942 0.0097047 -0.0132833" mass="0.100006" diaginertia="8.37836e-05 8.10385e-05 2.3955e-05"/>
        <joint name="shoulder_pan" range="-1.91986 1.91986" axis="0 0 -1"/>
        <geom name="geom2" size="0.015 0.025 0.042" pos="0.033 0 -0.004"/>
        <geom name="geom3" class="motor" size="0.0124 0.02 0.0227" pos="0.0304 0 0.042"/>
        <body name="upper_arm" pos="0.030399 -0.018278 0.0542">
          <inertial pos="0.008382 0.018409 0.089847" quat="0.99605 9.44183e-05 0.0887923 -0.000962163" mass="0.103" diaginertia="0.000150873 0.000142487 3.72448e-05"/>
          <joint name="shoulder_lift" range="-1.74533 1.74533" axis="0 1 0"/>
          <geom name="geom4" size="0.012 0.032 0.067" pos="0 0.019 0.055"/>
          <geom name="geom5" class="motor" size="0.0227 0.02 0.0124" pos="0.0155 0.0183 0.1126"/>
          <body name="lower_arm" pos="0.028 0 0.11257">
            <inertial pos="0.09807 0.018283 0.003244" quat="-0.00317408 0.686913 0.00443823 0.72672" mass="0.104" diaginertia="0.000160262 0.000145304 2.83126e-05"/>
            <joint name="elbow_flex" range="-1.69 1.69" axis="0 1 0"/>
            <geom name="geom6" size="0.065 0.031 0.012" pos="0.053 0.02 0"/>
            <geom name="geom7" class="motor" size="0.0227 0.02 0.0124" pos="0.1224 0.0183 0.0052"/>
            <body name="wrist" pos="0.1349 0 0.0052">
              <inertial pos="0.038614 0.028116 0.000103" quat="0.611424 0.355576 -0.609941 0.357349" mass="0.079" diaginertia="3.68262e-05 2.74472e-05 1.89436e-05"/>
              <joint name="wrist_flex" range="-1.65806 1.65806" axis="0 1 0"/>
              <geom name="geom8" size="0.02 0.031 0.014" pos="0.008 0.022 0"/>
              <geom name="geom9" class="motor" size="0.018 0.0227 0.0124" pos="0.043 0.03 0"/>
              <body name="hand" pos="0.0611 0.0181 0">
                <inertial pos="0.025187 0.000234 0.000226" quat="0.682713 -0.169772 -0.187923 0.685395" mass="0.087" diaginertia="4.33737e-05 3.77231e-05 2.42842e-05"/>
                <joint name="wrist_roll" range="-2.74385 2.84121" axis="-1 0 0"/>
                <frame quat="0.999704 0.0243376 0 0">
                  <geom name="geom10" size="0.018 0.024 0.032" pos="0.019 0 -0.003"/>
                  <geom name="geom11" size="0.02 0.011 0.008" pos="0.055 0 -0.022"/>
                  <geom name="pad_fixed_finger" size="0.0095 0.007 0.0043" pos="0.0845 0 -0.0142"/>
                  <geom name="pad_fixed_tip" size="0.0052 0.005 0.003" pos="0.0992 0 -0.0109"/>
                  <site name="tool" pos="0.0992 0 -0.0079"/>
                  <body name="jaw" pos="0.0234 0.0188 0.0202">
                    <inertial pos="0.030024 -0.019276 -0.001575" quat="-0.0121114 0.730414 0.0106029 0.682815" mass="0.012" diaginertia="6.63558e-06 5.29054e-06 1.86488e-06"/>
                    <joint name="gripper" range="-0.2026 1.74533" axis="0 -1 0"/>
                    <geom name="geom14" size="0.03 0.014 0.008" pos="0.022 -0.0188 0"/>
                    <geom name="pad_moving_finger" size="0.0098 0.007 0.0043" pos="0.0618 -0.0188 -0.006"/>
                    <geom name="pad_moving_tip" size="0.0052 0.005 0.003" pos="0.0768 -0.0188 -0.0093"/>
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
    <general name="shoulder_pan" joint="shoulder_pan" ctrlrange="-1.91986 1.91986"/>
    <general name="shoulder_lift" joint="shoulder_lift" ctrlrange="-1.74533 1.74533"/>
    <general name="elbow_flex" joint="elbow_flex" ctrlrange="-1.69 1.69"/>
    <general name="wrist_flex" joint="wrist_flex" ctrlrange="-1.65806 1.65806"/>
    <general name="wrist_roll" joint="wrist_roll" ctrlrange="-2.74385 2.84121"/>
    <general name="gripper" joint="gripper" ctrlrange="-0.2026 1.74533"/>
  </actuator>
</mujoco>
