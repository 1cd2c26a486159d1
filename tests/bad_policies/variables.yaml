upstream: ${TOLLGATE_TEST_UNSET}
listen: ${PORT
