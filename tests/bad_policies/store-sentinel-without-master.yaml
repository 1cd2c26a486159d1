upstream: http://127.0.0.1:3000
store: {sentinel: ["redis://:hunter2@a", "redis://b"]}
