// Package cost estimates what a cluster costs in a month. A provider writes a Bill of what exists now and after a plan,
// and Asks for price lists while it observes the cluster. Price makes an Estimate of the two.
package cost

import "time"

// Bill is what a cluster is billed for, before a plan and after it.
type Bill struct {
	Now, After []Line
	// Sizes stand in for prices on a platform that publishes none.
	Sizes []Size
	// Destroy says that After is what a destroy leaves.
	Destroy bool
}

// Line is some quantity of one thing. Lines with the same name and unit add up to one item.
type Line struct {
	// Name follows the quantity and the unit: 2 × "m7i.large (pool web)", 50 GiB "gp3 storage".
	Name string
	// Quantity is 0 where nobody can know it beforehand.
	Quantity float64
	// Unit is empty for what is counted.
	Unit string
	// List names a price list that was asked for, and Rate the price of one unit in it.
	List, Rate string
	// Allowance, if set, names the entry of the list that says how much of Quantity another line's price includes.
	Allowance string
	// Basis says what the price rests on, where that is not the plain list price.
	Basis string
	// From, if set, is the day before which it is not billed.
	From time.Time
	// Unpriced says why there is no Rate.
	Unpriced string
}

// Size is a total such as that of the cores.
type Size struct {
	Name string `json:"name"`
	Unit string `json:"unit,omitempty"`
	// Total is that after the plan.
	Total  float64 `json:"total"`
	Change float64 `json:"change"`
}

// Add puts lines on the bill for the times at which they exist.
func (b *Bill) Add(now, after bool, lines ...Line) {
	if now {
		b.Now = append(b.Now, lines...)
	}
	if after {
		b.After = append(b.After, lines...)
	}
}

// ByUse names something whose amount depends on how the cluster is used.
func (b *Bill) ByUse(name string) {
	b.Add(true, true, Line{Name: name, Unpriced: "billed by use"})
}
