// Mean empowerment against a tool's noise level, as stored by `toolscape curve`.
// $world text: the world
MATCH (t:Tool {world: $world})-[n:UNDER_NOISE]->(o:Object)
RETURN t.name AS tool, o.name AS object, n.horizon AS horizon, n.model AS model,
       n.noise AS noise, n.bits AS bits, n.estimate AS estimate
ORDER BY tool, object, horizon, model, noise
