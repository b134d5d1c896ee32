package laneres

import (
	"context"
	"errors"
)

// HTTPStatus returns the status with which a service should answer its own
// client after err:
//
//	200  nil
//	400  the provider found the request invalid
//	403  no lane is permitted: consent, local-only or policy
//	413  the work is too large
//	422  the provider declined it, or no lane has the feature or the quality
//	429  the lanes are rate limited
//	499  the context was cancelled
//	503  no lane is configured, has its key, or is working
//	504  the lanes are too slow, or the context's deadline passed
//	500  anything else
//
// A provider's 401 or 402 concerns the service's key and not the client's, so
// it becomes 503.
func HTTPStatus(err error) int {
	var reason Reason
	switch first := search(err, func(e error) bool { return isRefusal(e) || holdsCause(e) }); {
	case err == nil:
		return 200
	case isRefusal(first):
		return first.(*Refusal).status()
	case first != nil:
		return failureIn(first).Cause.facts().status
	case errors.As(err, &reason):
		return (&Refusal{Reason: reason}).status()
	case errors.Is(err, context.DeadlineExceeded):
		return 504
	case errors.Is(err, context.Canceled):
		return 499
	}
	return 500
}
