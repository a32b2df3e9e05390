// The episodes whose embeddings, by the same encoder, have the greatest cosine with this one's.
// Neo4j gives a cosine as a number from 0 to 1, so it is scaled back.
// $episode text: such as minigrid/mixed/12
// $limit integer = 10: how many
MATCH (q:Episode {name: $episode})
WITH q.embedding AS embedding, q.encoder AS encoder
MATCH (e:Episode)
WHERE e.encoder = encoder AND e.name <> $episode
WITH e, 2 * vector.similarity.cosine(e.embedding, embedding) - 1 AS similarity
ORDER BY similarity DESC, e.name
LIMIT $limit
RETURN e.name AS episode, similarity, e.task AS task, e.success AS success, e.steps AS steps
ORDER BY similarity DESC, episode
