upstream: http://me:hunter2@api
upstreams:
  files: ftp://files
  slow: {servers: http://slow, timeout: 0s}
