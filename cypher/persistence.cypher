// Whether each tool's control over each object lasts, with a shortest way to lose it for good.
// A null horizon means control at any horizon.
// $world text: the world
MATCH (t:Tool {world: $world})-[p:PERSISTS]->(o:Object)
RETURN t.name AS tool, o.name AS object, p.horizon AS horizon,
       p.kind AS kind, p.witness AS witness, p.estimate AS estimate
ORDER BY object, tool, horizon
