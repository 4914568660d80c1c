<!-- A small cabinet. Its origin is on the table, under the middle of the drawer's front; the drawer opens toward -x. -->
<mujoco model="cabinet">
  <default><geom type="box" rgba="0.55 0.4 0.3 1"/></default>
  <worldbody>
    <body name="case">
      <geom pos="0.045 0 0.052" size="0.043 0.054 0.002"/>
      <geom pos="0.045 0.052 0.025" size="0.043 0.002 0.025"/>
      <geom pos="0.045 -0.052 0.025" size="0.043 0.002 0.025"/>
      <geom pos="0.086 0 0.025" size="0.002 0.05 0.025"/>
      <body name="drawer" pos="0 0 0.026">
        <joint name="slide" type="slide" axis="-1 0 0" range="0 0.07" damping="3" frictionloss="0.3"/>
        <geom pos="0 0 0" size="0.002 0.049 0.022" mass="0.02" rgba="0.8 0.65 0.45 1"/>
        <geom pos="0.04 0 -0.02" size="0.04 0.049 0.002" mass="0.04" rgba="0.8 0.65 0.45 1"/>
        <geom pos="0.04 0.047 -0.003" size="0.04 0.002 0.017" mass="0.01" rgba="0.8 0.65 0.45 1"/>
        <geom pos="0.04 -0.047 -0.003" size="0.04 0.002 0.017" mass="0.01" rgba="0.8 0.65 0.45 1"/>
        <geom pos="0.078 0 -0.003" size="0.002 0.047 0.017" mass="0.01" rgba="0.8 0.65 0.45 1"/>
        <geom pos="-0.015 0 0" size="0.015 0.003 0.003" mass="0.002" rgba="0.3 0.3 0.3 1"/>
        <geom name="handle" pos="-0.036 0 0" size="0.008 0.008 0.008" mass="0.005" rgba="0.85 0.25 0.2 1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
