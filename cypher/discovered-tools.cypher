// The things that give control which the body lacks, and the horizon at which each first does.
// $world text: the world
MATCH (t:Tool {world: $world})-[e:ENABLES]->(o:Object)
RETURN t.name AS tool, o.name AS object, e.horizon AS horizon,
       e.basis AS basis, e.estimate AS estimate
ORDER BY object, horizon, tool
