name: digits
model: cnn.py:build
rounds: 5
test: test.npz
sites:
  a: {data: a.npz}
  b: {data: b.npz}
  c: {data: c.npz}
  d: {data: d.npz}
