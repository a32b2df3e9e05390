// One episode, step by step: each action, its interactions, the size of its effect and its reward.
// An action with several interactions has a row for each.
// $episode text: such as minigrid/mixed/12
MATCH (:Episode {name: $episode})-[:HAS_STATE]->(s:Step)-[:INFLUENCES]->(a:Affordance)
OPTIONAL MATCH (a)-[:HAS_INTERACTION]->(i:Concept)
RETURN s.time AS step, a.action AS action, i.name AS interaction, a.change AS change,
       a.reward AS reward
ORDER BY step, interaction
