package upcloud

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	slowestPoll = 5 * time.Second
	// maxUncertainCalls is how many calls with an unknown outcome one operation retries.
	maxUncertainCalls = 4
)

// pending says what is still being waited for.
type pending string

func (p pending) Error() string { return string(p) }

// busy reports whether an error is temporary because the object is busy.
func busy(err error) bool {
	code := client.Code(err)
	return strings.HasSuffix(code, "_STATE_ILLEGAL") || code == "SERVER_CREATING_LIMIT_REACHED"
}

func full(err error) bool { return strings.Contains(client.Code(err), "_RESOURCES_UNAVAILABLE") }

// retry runs try until it succeeds or fails permanently. A failed call may have taken effect, so try must be idempotent or
// check before it acts.
func (u *upcloud) retry(ctx context.Context, step *engine.Step, try func(context.Context) error) error {
	var fullSince time.Time
	uncertain := 0
	backoff := wait.Backoff{
		Timeout: u.pace.limit, Interval: u.pace.poll, MaxPause: slowestPoll,
		Report: func(missing error) { step.Notef("waiting: %v", missing) },
	}
	return backoff.Until(ctx, func(ctx context.Context) error {
		err := try(ctx)
		_, waits := errors.AsType[pending](err)
		switch {
		case err == nil:
			return nil
		case full(err):
			if fullSince.IsZero() {
				fullSince = time.Now()
			}
			waits = time.Since(fullSince) < u.pace.capacity
		case client.Uncertain(err):
			uncertain++
			waits = uncertain <= maxUncertainCalls
		}
		if !waits && !busy(err) {
			return wait.Final(explain(err))
		}
		return err
	})
}

// fetch is retry for a call that returns a value.
func fetch[T any](ctx context.Context, u *upcloud, step *engine.Step, call func(context.Context) (T, error)) (value T, err error) {
	err = u.retry(ctx, step, func(ctx context.Context) (err error) {
		value, err = call(ctx)
		return err
	})
	return value, err
}

// create makes one object, with token among its labels. The API does not deduplicate, so after a lost reply the call is sent
// again only once a listing has had the time to show the first object.
func create[T any](
	ctx context.Context, u *upcloud, step *engine.Step, token string,
	list func(context.Context, ...client.Label) ([]T, error), post func(context.Context) (T, error),
) (T, error) {
	var lost time.Time
	made, err := fetch(ctx, u, step, func(ctx context.Context) (made T, err error) {
		if !lost.IsZero() {
			late := time.Since(lost) > u.pace.lag
			found, err := list(ctx, u.ours(), client.Label{Key: tokenLabel, Value: token})
			switch {
			case err != nil:
				return made, err
			case len(found) > 0:
				return found[0], nil
			case !late:
				return made, pending("the reply was lost, and no listing shows the object yet")
			}
		}
		if made, err = post(ctx); client.Uncertain(err) {
			lost = time.Now()
		}
		return made, err
	})
	if err != nil && lost.IsZero() {
		return made, engine.NothingMade{Err: err}
	}
	return made, err
}

// explain adds what to do about a refusal.
func explain(err error) error {
	if what := advice(err); what != "" {
		return fmt.Errorf("%w: %s", err, what)
	}
	return err
}

func advice(err error) string {
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok {
		return ""
	}
	switch code := refusal.Code; {
	case refusal.Status == http.StatusUnauthorized:
		return "check UPCLOUD_TOKEN, or without it UPCLOUD_USERNAME and UPCLOUD_PASSWORD, and that the account allows API access from this address"
	case refusal.Status == http.StatusPaymentRequired:
		return "add credit to the UpCloud account, and apply again"
	case code == "SERVER_RESOURCES_UNAVAILABLE_FOR_STRICT_AA", code == "STRICT_ANTI_AFFINITY_NOT_MET":
		return "the zone has no separate host for it now; apply again later, or give its server group `antiAffinity: best-effort`"
	case full(err):
		return "the zone is out of capacity; apply again later, or choose another size or zone"
	case strings.HasSuffix(code, "_LIMIT_REACHED") && refusal.Status == http.StatusForbidden:
		quota := strings.ToLower(strings.ReplaceAll(strings.TrimSuffix(code, "_LIMIT_REACHED"), "_", " "))
		return "the account's " + quota + " quota is used up; ask UpCloud's support to raise it, or ask for less, and apply again"
	case code == "LABEL_LIMIT_REACHED":
		return "it would have more labels than UpCloud allows, Strake's own included; use fewer tags, and apply again"
	case strings.HasPrefix(code, "TRIAL_"):
		return "a trial account cannot do this; make a first payment to UpCloud, and apply again"
	case refusal.Status == http.StatusConflict && refusal.Call == "POST /network":
		return "if the range overlaps another private network in the zone, set another network.cidr"
	case refusal.Status == http.StatusTooManyRequests, refusal.Status >= http.StatusInternalServerError:
		return "try again in a while"
	}
	return ""
}
