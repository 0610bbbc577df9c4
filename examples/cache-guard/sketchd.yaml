sources:
  products: {}
sketches:
  known: { source: products, type: bloom, key: id, errorRate: 0.001, capacity: 100000 }
