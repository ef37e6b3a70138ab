package cost

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A destroy shows more, since each of its items is something to go and delete.
const (
	mostShown        = 5
	mostShownDestroy = 20
)

// Lines returns the estimate as text: a headline, and below it lines that begin with two spaces. It does not wrap them.
// A nil estimate has none.
func (e *Estimate) Lines() []string {
	if e == nil {
		return nil
	}
	lines := []string{e.Headline()}
	for _, line := range slices.Concat(e.itemLines(), e.Remarks()) {
		lines = append(lines, "  "+line)
	}
	return lines
}

// Headline is one sentence with the total and the change.
func (e *Estimate) Headline() string {
	title := "Cost"
	if e.Destroy {
		title = "Still billed after the destroy"
	}
	switch {
	case len(e.Sizes) > 0:
		return e.sizes()
	case e.Destroy && len(e.Unpriced) == 0 && len(e.staying()) == 0:
		return title + ": nothing that Strake knows of" + e.change() + "."
	case e.Monthly == nil || len(e.staying()) == 0 && len(e.Unpriced) > 0:
		return title + ": an amount that is not known" + e.change() + "."
	}
	total := e.Money(*e.Monthly)
	if len(e.Unpriced) > 0 {
		total = "at least " + total
	}
	basis := "list prices"
	if time.Since(e.PricesRead) > freshAge {
		basis += " of " + e.PricesRead.Format(time.DateOnly)
	}
	if e.Currency == "" {
		basis += " in the account's currency"
	}
	return fmt.Sprintf("%s: %s a month%s, at %s.", title, total, e.change(), basis)
}

func (e *Estimate) change() string {
	switch {
	case e.Change == nil:
		return ""
	case *e.Change == 0 && e.UnpricedChanges:
		return " (no change in what is priced)"
	case *e.Change == 0:
		return " (no change)"
	case e.UnpricedChanges:
		return " (" + e.Signed(*e.Change) + " in what is priced)"
	}
	return " (" + e.Signed(*e.Change) + ")"
}

func (e *Estimate) sizes() string {
	var parts []string
	for _, s := range e.Sizes {
		text := strings.Join(strings.Fields(number(s.Total)+" "+s.Unit+" "+s.Name), " ")
		if s.Change > 0 {
			text += " (+" + number(s.Change) + ")"
		} else if s.Change < 0 {
			text += " (" + number(s.Change) + ")"
		}
		parts = append(parts, text)
	}
	if e.Destroy {
		return "Still in use after the destroy: " + strings.Join(parts, ", ") + "."
	}
	return "Size: " + strings.Join(parts, ", ") + "."
}

// staying returns the items that exist after the plan.
func (e *Estimate) staying() []Item {
	return slices.DeleteFunc(slices.Clone(e.Items), func(i Item) bool { return i.Quantity == 0 })
}

func (e *Estimate) most() int {
	if e.Destroy {
		return mostShownDestroy
	}
	return mostShown
}

// Largest returns the few items worth showing, and one that sums up the rest. What the plan changes is among them as
// far as there is room, even if it is small.
func (e *Estimate) Largest() []Item {
	items := slices.Clone(e.Items)
	if e.Destroy {
		items = e.staying()
	}
	if len(items) <= e.most()+1 {
		return items
	}
	slices.SortStableFunc(items, func(a, b Item) int { return cmp.Compare(math.Abs(b.Change), math.Abs(a.Change)) })
	shown, rest := items[:e.most()], Item{Amount: Amount{Name: fmt.Sprintf("%d more items", len(items)-e.most())}}
	for _, item := range items[e.most():] {
		rest.Monthly, rest.Change = cents(rest.Monthly+item.Monthly), cents(rest.Change+item.Change)
	}
	slices.SortStableFunc(shown, func(a, b Item) int { return cmp.Compare(b.Monthly, a.Monthly) })
	return append(shown, rest)
}

func (e *Estimate) itemLines() (lines []string) {
	items, width := e.Largest(), 0
	for _, item := range items {
		width = max(width, len([]rune(e.Money(item.Monthly))))
	}
	for _, item := range items {
		line := fmt.Sprintf("%*s  %s", width, e.Money(item.Monthly), item.Amount)
		// In a first plan all is new, and each change would only repeat its amount.
		if item.Change != 0 && *e.Change != *e.Monthly {
			line += " (" + e.Signed(item.Change) + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

// Remarks returns a sentence for each reason why something has no price, and then the notes.
func (e *Estimate) Remarks() (lines []string) {
	var reasons []string
	names := map[string][]string{}
	for _, u := range e.Unpriced {
		if names[u.Reason] == nil {
			reasons = append(reasons, u.Reason)
		}
		names[u.Reason] = append(names[u.Reason], u.String())
	}
	for _, reason := range reasons {
		list := names[reason]
		if most := 2 * e.most(); len(list) > most {
			list = append(list[:most], fmt.Sprintf("%d more", len(list)-most))
		}
		lines = append(lines, fmt.Sprintf("Not priced: %s (%s).", strings.Join(list, "; "), reason))
	}
	for _, note := range e.Notes {
		lines = append(lines, note+".")
	}
	return lines
}

func (a Amount) String() string {
	switch {
	case a.Quantity == 0, a.Quantity == 1 && a.Unit == "":
		return a.Name
	case a.Unit == "":
		return number(a.Quantity) + " × " + a.Name
	}
	return number(a.Quantity) + " " + a.Unit + " " + a.Name
}

// Money writes an amount in the estimate's currency.
func (e *Estimate) Money(amount float64) string {
	if symbol, known := map[string]string{"USD": "$", "EUR": "€", "": ""}[e.Currency]; known {
		return fmt.Sprintf("%s%.2f", symbol, amount)
	}
	return fmt.Sprintf("%.2f %s", amount, e.Currency)
}

// Signed is Money for a change.
func (e *Estimate) Signed(change float64) string {
	if change < 0 {
		return "-" + e.Money(-change)
	}
	return "+" + e.Money(change)
}

func number(n float64) string { return strconv.FormatFloat(cents(n), 'f', -1, 64) }
