// What each action brings about: its interactions, with the mean size of the effect and mean reward.
// $world text = "": one world, or all
MATCH (a:Affordance)-[:HAS_INTERACTION]->(i:Concept)
WHERE $world = '' OR a.world = $world
RETURN a.action AS action, i.name AS interaction, count(a) AS times, avg(a.change) AS change,
       avg(a.reward) AS reward
ORDER BY action, times DESC, interaction
