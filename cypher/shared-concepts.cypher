// The objects and interactions that episodes share, and how often those episodes succeed.
// Training with memory sets the last three columns.
// $world text = "": one world, or all
MATCH (e:Episode)-[:INVOLVES]->(c:Concept)
WHERE $world = '' OR e.world = $world
WITH DISTINCT c.id AS id, e.name AS episode, e.task AS task,
     CASE WHEN e.success THEN 1.0 ELSE 0.0 END AS success
WITH id, task, count(*) AS tried, sum(success) AS won
WITH id, count(*) AS tasks, sum(tried) AS episodes, sum(won) AS successes
MATCH (c:Concept {id: id})
RETURN c.kind AS kind, c.name AS concept, tasks, episodes, successes / episodes AS success_rate,
       c.associability AS associability, c.strength AS strength
ORDER BY kind DESC, episodes DESC, concept
