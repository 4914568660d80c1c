<mujoco model="tray">
  <worldbody>
    <body name="tray">
      <geom name="plate" type="box" size="0.07 0.08 0.004" pos="0 0 0.004" mass="0.37" rgba="0.75 0.55 0.3 1"/>
      <geom name="left" type="box" size="0.009 0.035 0.01" pos="0 0.115 0.01" mass="0.015" rgba="0.3 0.3 0.35 1"/>
      <geom name="right" type="box" size="0.009 0.035 0.01" pos="0 -0.115 0.01" mass="0.015" rgba="0.3 0.3 0.35 1"/>
    </body>
  </worldbody>
</mujoco>
