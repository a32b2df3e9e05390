// Which tools no other beats on every measure, and why each tool is in or out.
// $world text: the world
// $object text = "": one object, or "" for all
// $horizon integer = 0: one horizon, or 0 for all that are stored
MATCH (r:Result {world: $world, measure: 'pareto'})
WHERE ($object = '' OR r.object = $object) AND ($horizon = 0 OR r.horizon = $horizon)
RETURN r.object AS object, r.horizon AS horizon, r.tool AS tool,
       r.kind AS pareto, r.detail AS reason, r.estimate AS estimate
ORDER BY object, horizon, pareto, tool
