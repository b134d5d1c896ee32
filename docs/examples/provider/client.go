// Package provider calls a lane through the official SDK for its API. Copy it
// together with the example that you start from.
package provider

import (
	"net/http"

	"example.com/laneres"
)

// Client has laneres watch every reply, under any SDK. It uses no proxy, and
// follows no redirect, which would carry the key and the prompt to another host.
var Client = &http.Client{
	Transport:     watcher{&http.Transport{ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 100}},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

type watcher struct{ base http.RoundTripper }

func (w watcher) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.base.RoundTrip(req)
	if err != nil {
		return nil, laneres.Transport(err)
	}
	resp.Body = laneres.Watch(req.Context(), resp.StatusCode, resp.Header, resp.Body)
	return resp, nil
}
