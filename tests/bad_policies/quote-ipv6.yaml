upstream: http://127.0.0.1:3000
listen: [::1]:8080
