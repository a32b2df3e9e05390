// The control that tools give over objects of one name, in every stored world.
// $object text: the object
// $horizon integer = 0: one horizon, or 0 for all that are stored
MATCH (r:Result {measure: 'empowerment', object: $object})
WHERE $horizon = 0 OR r.horizon = $horizon
RETURN r.world AS world, r.tool AS tool, r.horizon AS horizon,
       r.value AS bits, r.gain AS gain, r.estimate AS estimate
ORDER BY world, horizon, bits DESC, tool
