// The training runs of a world, with the tool that each is linked to.
// converged_steps is null for a run that did not converge.
// $world text: the world
MATCH (r:Run)-[:TRAINED_ON]->(w:World {name: $world})
OPTIONAL MATCH (r)-[:GUIDED_BY]->(t:Tool)
RETURN r.name AS run, r.reward AS reward, t.name AS tool, r.goal AS goal, r.seed AS seed,
       r.steps AS steps, r.success_rate AS success_rate, r.converged_steps AS converged_steps,
       r.status AS status
ORDER BY run
