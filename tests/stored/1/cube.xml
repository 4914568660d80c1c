<mujoco>
  <worldbody>
    <body name="cube">
      <geom type="box" size="0.03 0.03 0.03" mass="0.1"/>
    </body>
  </worldbody>
</mujoco>
