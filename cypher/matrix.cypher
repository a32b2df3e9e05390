// The tool-object matrix: how many bits of control each tool gives over each object.
// A stored 0 is shown; a missing row has not been computed yet.
// $world text: the world
// $horizon integer = 0: one horizon, or 0 for all that are stored
MATCH (r:Result {world: $world, measure: 'empowerment'})
WHERE $horizon = 0 OR r.horizon = $horizon
RETURN r.tool AS tool, r.object AS object, r.horizon AS horizon,
       r.value AS bits, r.gain AS gain, r.estimate AS estimate
ORDER BY object, horizon, bits DESC, tool
