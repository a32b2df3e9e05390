// The tools that episodes have met, beside the control that each gives.
// The last three columns are null until the world is analysed.
// $world text = "": one world, or all
MATCH (e:Episode)-[i:INVOLVES]->(:Concept)-[:STANDS_FOR]->(t:Tool)
WHERE ($world = '' OR t.world = $world) AND e.world = t.world AND i.name = t.name
WITH t, count(DISTINCT e.name) AS episodes
OPTIONAL MATCH (t)-[r:EMPOWERS]->(o:Object)
RETURN t.world AS world, t.name AS tool, episodes, o.name AS object, r.horizon AS horizon,
       r.bits AS bits
ORDER BY world, tool, object, horizon
