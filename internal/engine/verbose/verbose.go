// Package verbose tells of each call that Strake makes to a node, a cloud or an API, where a context asks for that.
package verbose

import (
	"context"
	"fmt"
	"net/http"
	"time"
)

// slow is how long a call runs before it is told of, so that one which hangs is seen.
const slow = 5 * time.Second

type key struct{}

// With returns a context whose calls go to show, a line each. show must be safe for concurrent use, and mask secrets.
func With(ctx context.Context, show func(line string)) context.Context {
	return context.WithValue(ctx, key{}, show)
}

// Call begins a call, and returns what ends it. Neither what nor the outcome may hold anything of its content.
func Call(ctx context.Context, host, what string) (end func(outcome string)) {
	show, ok := ctx.Value(key{}).(func(string))
	if !ok {
		return func(string) {}
	}
	began := time.Now()
	waiting := time.AfterFunc(slow, func() { show(fmt.Sprintf("%s %s: still running", host, what)) })
	return func(outcome string) {
		waiting.Stop()
		show(fmt.Sprintf("%s %s: %s (%s)", host, what, outcome, time.Since(began).Round(time.Millisecond)))
	}
}

// Transport tells of each request by its method and path. The query is left out, since some APIs take secrets there.
func Transport(next http.RoundTripper) http.RoundTripper { return transport{next} }

type transport struct{ next http.RoundTripper }

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	end := Call(request.Context(), request.URL.Host, request.Method+" "+request.URL.Path)
	response, err := t.next.RoundTrip(request)
	if err != nil {
		end(err.Error())
	} else {
		end(response.Status)
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport below, to close its idle connections.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
