package provider

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"example.com/laneres"
)

// Fail answers a service's own client after a turn has ended in an error. If the
// answer had begun, it breaks the connection, so that half does not pass for all.
func Fail(w http.ResponseWriter, receipt laneres.Receipt, err error) {
	if _, begun := receipt.Served(); begun {
		panic(http.ErrAbortHandler)
	}
	if refusal, ok := errors.AsType[*laneres.Refusal](err); ok && !refusal.RetryAt.IsZero() {
		w.Header().Set("Retry-After", strconv.Itoa(max(0, int(time.Until(refusal.RetryAt).Seconds()))+1))
	}
	http.Error(w, err.Error(), laneres.HTTPStatus(err))
}
