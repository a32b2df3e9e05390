// How many episodes of each task are remembered, how many succeeded, and how many are embedded.
// $world text = "": one world, or all
MATCH (e:Episode)
WHERE $world = '' OR e.world = $world
RETURN e.world AS world, e.task AS task, count(e) AS episodes,
       avg(CASE WHEN e.success THEN 1.0 ELSE 0.0 END) AS success_rate, avg(e.steps) AS mean_steps,
       count(e.encoder) AS embedded
ORDER BY world, task
