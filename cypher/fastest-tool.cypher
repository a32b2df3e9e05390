// The tool that gives control over each object soonest: the highest mean of 1 / latency.
// Only a tool with gain counts; if none has any, the answer is body. Ties give a row each.
// $world text: the world
// $object text = "": one object, or "" for all
MATCH (r:Result {world: $world, measure: 'latency'})
WHERE ($object = '' OR r.object = $object)
  AND (r.gain > 0 OR r.tool = 'body')
MATCH (rival:Result {world: $world, measure: 'latency'})
WHERE rival.object = r.object AND rival.horizon = r.horizon
WITH r, max(CASE WHEN rival.gain > 0 THEN rival.score ELSE -1.0 END) AS best
WHERE best < 0 OR (r.gain > 0 AND r.score >= best - 0.000000001)
RETURN r.object AS object, r.tool AS tool,
       r.score AS score, r.value AS steps, r.coverage AS coverage, r.estimate AS estimate
ORDER BY object, tool
