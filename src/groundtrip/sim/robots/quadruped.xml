<!-- A generic four-legged robot of 14 kg, to try gaits on. It is no model of any product. -->
<mujoco model="quadruped">
  <compiler angle="radian"/>
  <default>
    <joint axis="0 1 0" damping="0.1" armature="0.01" frictionloss="0.1"/>
    <geom rgba="0.85 0.6 0.2 1" friction="0.8"/>
    <position kp="30" kv="0.7" forcerange="-24 24"/>
    <default class="limb"><geom type="capsule" rgba="0.35 0.37 0.42 1"/></default>
    <default class="foot"><geom size="0.022" pos="0 0 -0.21" mass="0.05" solref="0.01 1" rgba="0.1 0.1 0.1 1"/></default>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.45">
      <freejoint name="trunk"/>
      <geom type="box" size="0.2 0.06 0.05" mass="6.9"/>
      <body name="FL_hip" pos="0.19 0.05 0">
        <joint name="FL_hip" axis="1 0 0" range="-0.9 0.9"/>
        <geom type="sphere" size="0.04" pos="0 0.04 0" mass="0.65"/>
        <body name="FL_thigh" pos="0 0.09 0">
          <joint name="FL_thigh" range="-0.8 2.8"/>
          <geom class="limb" fromto="0 0 0 0 0 -0.21" size="0.018" mass="0.9"/>
          <body name="FL_calf" pos="0 0 -0.21">
            <joint name="FL_calf" range="-2.7 -0.7"/>
            <geom class="limb" fromto="0 0 0 0 0 -0.18" size="0.011" mass="0.18"/>
            <geom class="foot" name="FL_foot"/>
          </body>
        </body>
      </body>
      <body name="FR_hip" pos="0.19 -0.05 0">
        <joint name="FR_hip" axis="1 0 0" range="-0.9 0.9"/>
        <geom type="sphere" size="0.04" pos="0 -0.04 0" mass="0.65"/>
        <body name="FR_thigh" pos="0 -0.09 0">
          <joint name="FR_thigh" range="-0.8 2.8"/>
          <geom class="limb" fromto="0 0 0 0 0 -0.21" size="0.018" mass="0.9"/>
          <body name="FR_calf" pos="0 0 -0.21">
            <joint name="FR_calf" range="-2.7 -0.7"/>
            <geom class="limb" fromto="0 0 0 0 0 -0.18" size="0.011" mass="0.18"/>
            <geom class="foot" name="FR_foot"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.19 0.05 0">
        <joint name="RL_hip" axis="1 0 0" range="-0.9 0.9"/>
        <geom type="sphere" size="0.04" pos="0 0.04 0" mass="0.65"/>
        <body name="RL_thigh" pos="0 0.09 0">
          <joint name="RL_thigh" range="-0.8 2.8"/>
          <geom class="limb" fromto="0 0 0 0 0 -0.21" size="0.018" mass="0.9"/>
          <body name="RL_calf" pos="0 0 -0.21">
            <joint name="RL_calf" range="-2.7 -0.7"/>
            <geom class="limb" fromto="0 0 0 0 0 -0.18" size="0.011" mass="0.18"/>
            <geom class="foot" name="RL_foot"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.19 -0.05 0">
        <joint name="RR_hip" axis="1 0 0" range="-0.9 0.9"/>
        <geom type="sphere" size="0.04" pos="0 -0.04 0" mass="0.65"/>
        <body name="RR_thigh" pos="0 -0.09 0">
          <joint name="RR_thigh" range="-0.8 2.8"/>
          <geom class="limb" fromto="0 0 0 0 0 -0.21" size="0.018" mass="0.9"/>
          <body name="RR_calf" pos="0 0 -0.21">
            <joint name="RR_calf" range="-2.7 -0.7"/>
            <geom class="limb" fromto="0 0 0 0 0 -0.18" size="0.011" mass="0.18"/>
            <geom class="foot" name="RR_foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="FL_hip" joint="FL_hip"/>
    <position name="FL_thigh" joint="FL_thigh"/>
    <position name="FL_calf" joint="FL_calf"/>
    <position name="FR_hip" joint="FR_hip"/>
    <position name="FR_thigh" joint="FR_thigh"/>
    <position name="FR_calf" joint="FR_calf"/>
    <position name="RL_hip" joint="RL_hip"/>
    <position name="RL_thigh" joint="RL_thigh"/>
    <position name="RL_calf" joint="RL_calf"/>
    <position name="RR_hip" joint="RR_hip"/>
    <position name="RR_thigh" joint="RR_thigh"/>
    <position name="RR_calf" joint="RR_calf"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0 0.32 1 0 0 0 0 0.8 -1.55 0 0.8 -1.55 0 0.8 -1.55 0 0.8 -1.55"/>
  </keyframe>
</mujoco>
