package cost

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

var today = time.Date(2027, time.January, 2, 0, 0, 0, 0, time.UTC)

type fetcher = func(context.Context) (List, error)

func listing(rates map[string]float64) fetcher {
	return func(context.Context) (List, error) { return List{Currency: "USD", Rates: rates}, nil }
}

func hanging(ctx context.Context) (List, error) {
	<-ctx.Done()
	return List{}, ctx.Err()
}

func unasked(t *testing.T) fetcher {
	return func(context.Context) (List, error) {
		t.Error("the list was asked for")
		return List{}, nil
	}
}

// command prices a bill as one command would. With an hour's patience, a wait for a list that hangs hangs the test.
func command(t *testing.T, dir string, patience time.Duration, fetch fetcher, bill Bill) *Estimate {
	t.Helper()
	ctx, done := With(t.Context(), dir, today)
	defer done()
	bookOf(ctx).patience = patience
	Ask(ctx, "", fetch)
	return Price(ctx, bill, strings.NewReplacer("hunter2", "[redacted]").Replace)
}

func shows(t *testing.T, e *Estimate, want ...string) {
	t.Helper()
	if got, want := strings.Join(e.Lines(), "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

var oneServer = Bill{After: []Line{{Name: "server", Quantity: 1, Rate: "server"}}}

func TestTheTotalTheChangeAndWhatHasNoPrice(t *testing.T) {
	server := Line{Name: "server", Quantity: 1, Rate: "server", Basis: "Servers are cheap"}
	var bill Bill
	bill.Add(true, true, server, Line{Name: "disk", Quantity: 100, Unit: "GiB", Rate: "disk", Allowance: "free"})
	bill.Add(true, true, Line{Name: "small disk", Quantity: 80, Unit: "GiB", Rate: "disk", Allowance: "free"})
	bill.Add(true, false, Line{Name: "gateway", Quantity: 1, Rate: "gateway"})
	bill.Add(false, true, server, Line{Name: "balancer", Quantity: 2, Rate: "balancer"})
	bill.Add(false, true, Line{Name: "support", Quantity: 1, Rate: "server", From: today.AddDate(0, 0, 1)})
	bill.ByUse("traffic")
	e := command(t, t.TempDir(), time.Hour, listing(map[string]float64{"server": 50, "disk": 0.1, "free": 80, "gateway": 30}), bill)
	shows(t, e,
		"Cost: at least $102.00 a month (+$20.00 in what is priced), at list prices.",
		"  $100.00  2 × server (+$50.00)",
		"    $2.00  20 GiB disk",
		"    $0.00  gateway (-$30.00)",
		"  Not priced: 2 × balancer (not in the price list).",
		"  Not priced: traffic (billed by use).",
		"  Servers are cheap.")
}

func TestManyItemsAreSummedUpAndAChangeIsNeverAmongThose(t *testing.T) {
	var bill Bill
	for n := range 8 {
		bill.Add(n > 0, true, Line{Name: fmt.Sprint("pool", n), Quantity: float64(n + 1), Rate: "server"})
	}
	shows(t, command(t, t.TempDir(), time.Hour, listing(map[string]float64{"server": 1}), bill),
		"Cost: $36.00 a month (+$1.00), at list prices.",
		"  $8.00  8 × pool7", "  $7.00  7 × pool6", "  $6.00  6 × pool5", "  $5.00  5 × pool4", "  $1.00  pool0 (+$1.00)", "  $9.00  3 more items")
}

func TestWhatADestroyLeaves(t *testing.T) {
	dir, prices := t.TempDir(), listing(map[string]float64{"server": 50, "disk": 0.1})
	bill := Bill{Now: oneServer.After, Destroy: true}
	shows(t, command(t, dir, time.Hour, prices, bill), "Still billed after the destroy: nothing that Strake knows of (-$50.00).")
	bill.ByUse("the backups")
	shows(t, command(t, dir, time.Hour, prices, bill),
		"Still billed after the destroy: an amount that is not known (-$50.00).", "  Not priced: the backups (billed by use).")
	bill.Add(true, true, Line{Name: "disk", Quantity: 20, Unit: "GiB", Rate: "disk"})
	shows(t, command(t, dir, time.Hour, prices, bill),
		"Still billed after the destroy: at least $2.00 a month (-$50.00), at list prices.", "  $2.00  20 GiB disk", "  Not priced: the backups (billed by use).")
}

func TestAListIsKeptForADayAndServesForAMonth(t *testing.T) {
	dir := t.TempDir()
	age := func(days int) string {
		e := cache(dir).read("")
		e.Read, e.Failed = time.Now().AddDate(0, 0, -days), time.Time{}
		cache(dir).write("", e)
		return e.Read.UTC().Format(time.DateOnly)
	}
	down := func(context.Context) (List, error) { return List{}, errors.New("down") }
	command(t, dir, time.Hour, listing(map[string]float64{"server": 50}), oneServer)
	shows(t, command(t, dir, time.Hour, unasked(t), oneServer), "Cost: $50.00 a month (+$50.00), at list prices.", "  $50.00  server")
	age(2)
	shows(t, command(t, dir, time.Hour, listing(map[string]float64{"server": 60}), oneServer), "Cost: $60.00 a month (+$60.00), at list prices.", "  $60.00  server")
	day := age(2)
	shows(t, command(t, dir, time.Hour, down, oneServer), "Cost: $60.00 a month (+$60.00), at list prices of "+day+".", "  $60.00  server")
	age(31)
	if e := command(t, dir, time.Hour, down, oneServer); e.Monthly != nil {
		t.Errorf("a list of last month gave %v", e.Lines())
	}
	if err := os.WriteFile(cache(dir).path(""), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	shows(t, command(t, dir, time.Hour, listing(map[string]float64{"server": 70}), oneServer), "Cost: $70.00 a month (+$70.00), at list prices.", "  $70.00  server")
}

func TestARefusalIsRememberedWithoutItsSecrets(t *testing.T) {
	dir := t.TempDir()
	refusing := func(context.Context) (List, error) { return List{}, errors.New("hunter2 may not") }
	for _, fetch := range []fetcher{refusing, unasked(t)} {
		e := command(t, dir, time.Hour, fetch, oneServer)
		shows(t, e, "Cost: an amount that is not known.", "  Not priced: server ([redacted] may not; Strake asks again within 15 minutes).")
		if text, _ := json.Marshal(e); !strings.HasPrefix(string(text), `{"monthly":null,"change":null,"items":[],"unpriced":[{"name":"server"`) {
			t.Errorf("the JSON is %s", text)
		}
	}
}

func TestAListThatHangsIsNotWaitedForAgain(t *testing.T) {
	dir := t.TempDir()
	for _, patience := range []time.Duration{0, time.Hour} {
		shows(t, command(t, dir, patience, hanging, oneServer), "Cost: an amount that is not known.", "  Not priced: server (the price list did not answer in time).")
	}
	// It is still asked for, and serves as soon as it answers.
	ctx, done := With(t.Context(), dir, today)
	Ask(ctx, "", listing(map[string]float64{"server": 50}))
	done()
	shows(t, command(t, dir, time.Hour, unasked(t), oneServer), "Cost: $50.00 a month (+$50.00), at list prices.", "  $50.00  server")
}

func TestNoPriceIsReadUnlessTheContextAsksForACost(t *testing.T) {
	Ask(t.Context(), "", unasked(t))
	if e := Price(t.Context(), oneServer, nil); e != nil || e.Lines() != nil {
		t.Errorf("got %v", e)
	}
}
