// One episode's chain of steps and affordances, with its interactions, for Neo4j Browser to draw.
// $episode text: such as minigrid/mixed/12
MATCH (episode:Episode {name: $episode})-[has:HAS_STATE]->(before:Step)
      -[influences:INFLUENCES]->(affordance:Affordance)-[outcome:OUTCOME]->(after:Step)
OPTIONAL MATCH (affordance)-[involves:HAS_INTERACTION]->(interaction:Concept)
RETURN episode, has, before, influences, affordance, outcome, after, involves, interaction
ORDER BY before.time
