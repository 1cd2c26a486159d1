upstream: http://api
x-rates: [&rate 1/s, &rate 2/s, &other 900/s]
limits: {api: *rate}
always: api
