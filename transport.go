package laneres

// Transport classifies the error of a call that got no whole reply: [TooSlow]
// for a timeout, and otherwise [Unreachable]. The *[Failure] unwraps to err,
// but does not print it, since a URL can hold a key.
//
// Nil stays nil, an error that already holds a [Cause] keeps it, and a
// *[Refusal] comes back as it is. Do not pass the plain io.EOF that ends a body.
func Transport(err error) error {
	if f := failureIn(err); f != nil {
		return f
	}
	if err == nil || search(err, isRefusal) != nil {
		return err
	}
	if search(err, isTimeout) != nil {
		return &Failure{Cause: TooSlow, source: hide(err)}
	}
	return &Failure{Cause: Unreachable, source: hide(err)}
}

func isTimeout(err error) bool {
	t, ok := err.(interface{ Timeout() bool })
	return ok && t.Timeout()
}
