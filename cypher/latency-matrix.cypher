// How many steps each tool needs to gain control over each object.
// The mean is over the states where control can be had, and coverage is their share.
// $world text: the world
MATCH (r:Result {world: $world, measure: 'latency'})
RETURN r.tool AS tool, r.object AS object, r.value AS steps,
       r.coverage AS coverage, r.estimate AS estimate
ORDER BY object, tool
