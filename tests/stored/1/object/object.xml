<mujoco model="MuJoCo Model">
  <compiler angle="radian"/>

  <option impratio="0.593957" cone="elliptic"/>

  <worldbody>
    <geom name="table" size="1 1 0.1" pos="0 0 -0.000488721" type="plane" priority="1" friction="0.176262" solref="0.0260621 0.57771" solimp="0.928765 0.964383 0.000596314" margin="0.000825465"/>
    <body name="object">
      <inertial pos="0 0 0" mass="0.1" diaginertia="6.00328e-05 6.00328e-05 6.00328e-05"/>
      <joint type="free"/>
      <geom size="0.03 0.03 0.03" type="box"/>
    </body>
  </worldbody>
</mujoco>
