package cost

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"
)

// Estimate is what a cluster costs in a month after a plan, at list prices.
type Estimate struct {
	// Currency is empty if the cloud does not say.
	Currency string `json:"currency,omitempty"`
	// Monthly is the sum of Items, and Change what the plan adds to it. Both are nil if nothing could be priced.
	Monthly *float64 `json:"monthly"`
	Change  *float64 `json:"change"`
	// Items has the largest first. One that the plan removes has only a Change.
	Items []Item `json:"items"`
	// Unpriced is billed too, so that Monthly is a lower bound if there is any.
	Unpriced []Unpriced `json:"unpriced"`
	// UnpricedChanges says that the plan changes something which has no price, and so is not in Change.
	UnpricedChanges bool   `json:"unpricedChanges,omitempty"`
	Sizes           []Size `json:"sizes,omitempty"`
	// PricesRead is when the oldest of the prices was read.
	PricesRead time.Time `json:"pricesRead,omitzero"`
	Notes      []string  `json:"notes,omitempty"`
	// Destroy says that the estimate is of what a destroy leaves.
	Destroy bool `json:"-"`
}

// Amount is a quantity of something, as in a Line.
type Amount struct {
	Name     string  `json:"name"`
	Quantity float64 `json:"quantity,omitempty"`
	Unit     string  `json:"unit,omitempty"`
}

// Item is something with a price.
type Item struct {
	Amount
	Monthly float64 `json:"monthly"`
	Change  float64 `json:"change"`
}

// Unpriced is something that is billed at a price that is not known.
type Unpriced struct {
	Amount
	Reason string `json:"reason"`
}

// Price prices a bill with the lists that have been asked for, or returns nil if the context does not come from With.
// redact masks the secrets in a text.
func Price(ctx context.Context, bill Bill, redact func(string) string) *Estimate {
	b := bookOf(ctx)
	if b == nil {
		return nil
	}
	t := tally{
		Estimate: &Estimate{Items: []Item{}, Unpriced: []Unpriced{}, Sizes: bill.Sizes, Destroy: bill.Destroy},
		lists:    b.answers(redact), rows: map[Amount]*row{},
	}
	for side, lines := range [][]Line{after: bill.After, now: bill.Now} {
		for _, line := range lines {
			if !b.today.Before(line.From) {
				t.add(line, side)
			}
		}
	}
	for _, r := range t.order {
		r.Name = redact(r.Name)
	}
	t.sum()
	return t.Estimate
}

// The two sides of a bill.
const (
	after = iota
	now
)

// row has the sums of the lines that share a name, on each side.
type row struct {
	Amount
	quantity, price [2]float64
	exists          [2]bool
	// reason says why it has no price.
	reason string
}

type tally struct {
	*Estimate
	lists map[string]answer
	rows  map[Amount]*row
	order []*row
}

func (t *tally) add(line Line, side int) {
	list := t.lists[line.List]
	rate, listed := list.Rates[line.Rate]
	reason := cmp.Or(line.Unpriced, list.problem)
	if reason == "" && !listed {
		reason = "not in the price list"
	}
	if reason == "" {
		t.Currency = list.Currency
		if t.PricesRead.IsZero() || list.Read.Before(t.PricesRead) {
			t.PricesRead = list.Read.UTC().Truncate(time.Second)
		}
		if line.Quantity -= list.Rates[line.Allowance]; line.Quantity <= 0 {
			return
		}
		if line.Basis != "" && side == after && !slices.Contains(t.Notes, line.Basis) {
			t.Notes = append(t.Notes, line.Basis)
		}
	}
	key := Amount{Name: line.Name, Unit: line.Unit}
	r := t.rows[key]
	if r == nil {
		r = &row{Amount: key}
		t.rows[key], t.order = r, append(t.order, r)
	}
	r.exists[side], r.reason = true, cmp.Or(r.reason, reason)
	r.quantity[side] += line.Quantity
	r.price[side] += line.Quantity * rate
}

// sum rounds each item before it adds them, so that the figures that are shown add up.
func (t *tally) sum() {
	var monthly, change float64
	for _, r := range t.order {
		r.Quantity = r.quantity[after]
		if r.reason != "" {
			t.UnpricedChanges = t.UnpricedChanges || r.exists[now] != r.exists[after] || r.quantity[now] != r.quantity[after]
			if r.exists[after] {
				t.Unpriced = append(t.Unpriced, Unpriced{r.Amount, r.reason})
			}
			continue
		}
		item := Item{Amount: r.Amount, Monthly: cents(r.price[after]), Change: cents(cents(r.price[after]) - cents(r.price[now]))}
		monthly, change, t.Items = monthly+item.Monthly, change+item.Change, append(t.Items, item)
	}
	slices.SortStableFunc(t.Items, func(a, b Item) int { return cmp.Compare(b.Monthly, a.Monthly) })
	if len(t.Items) > 0 {
		t.Monthly, t.Change = new(cents(monthly)), new(cents(change))
	}
}

// cents rounds to two places. Going through an integer leaves no negative zero.
func cents(amount float64) float64 { return float64(int64(math.Round(amount*100))) / 100 }
