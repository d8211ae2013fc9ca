name: reviews
model: reviews.py:build
rounds: 2
test: reviews.py:load
training: {optimizer: adamw, learning_rate: 0.002, epochs: 1, batch_size: 8}
sites:
  a: {data: reviews.py:load}
  b: {data: reviews.py:load}
  c: {data: reviews.py:load}
  d: {data: reviews.py:load}
