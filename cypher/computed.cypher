// The measures that are stored on each state, and the State property that holds each.
// One that is not complete is set only on the states that were sampled or averaged over.
// $world text: the world
MATCH (l:Landscape {world: $world})
RETURN l.property AS property, l.measure AS measure, l.tool AS tool, l.object AS object,
       l.horizon AS horizon, l.complete AS complete, l.estimate AS estimate
ORDER BY property
