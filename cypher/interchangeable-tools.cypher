// Pairs of useful tools whose mean empowerment agrees on every object, to within 0.0001 bits.
// $world text: the world
// $horizon integer = 0: one horizon, or 0 for all that are stored
MATCH (a:Result {world: $world, measure: 'empowerment'}),
      (b:Result {world: $world, measure: 'empowerment'})
WHERE a.object = b.object AND a.horizon = b.horizon AND a.tool < b.tool
  AND a.tool <> 'body' AND b.tool <> 'body' AND ($horizon = 0 OR a.horizon = $horizon)
WITH a.tool AS tool, b.tool AS other, a.horizon AS horizon,
     max(abs(a.value - b.value)) AS difference,
     max(CASE WHEN a.gain > 0 AND b.gain > 0 THEN 1 ELSE 0 END) AS useful
WHERE difference <= 0.0001 AND useful = 1
RETURN tool, other, horizon
ORDER BY tool, other, horizon
