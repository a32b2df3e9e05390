// The episodes whose embeddings, by the same encoder, have the greatest cosine with this one's.
// $episode text: such as minigrid/mixed/12
// $limit integer = 10: how many
MATCH (e:Episode), (q:Episode {name: $episode})
WHERE e.name <> $episode
WITH e.name AS episode, array_cosine_similarity(e.embedding, q.embedding) AS similarity,
     e.task AS task, e.success AS success, e.steps AS steps, e.encoder = q.encoder AS comparable
WHERE comparable
RETURN episode, similarity, task, success, steps
ORDER BY similarity DESC, episode
LIMIT $limit
