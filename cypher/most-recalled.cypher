// The episodes that each run recalled most often.
// $world text = "": one world, or all
// $limit integer = 20: how many rows
MATCH (r:Recall)
WHERE $world = '' OR r.world = $world
WITH r.run AS run, r.episode AS episode, count(r) AS times, avg(r.similarity) AS similarity,
     avg(r.weight) AS weight
MATCH (e:Episode {name: episode})
RETURN run, episode, e.task AS task, e.success AS success, times, similarity, weight
ORDER BY times DESC, run, episode
LIMIT $limit
