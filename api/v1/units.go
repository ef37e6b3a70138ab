package v1

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Quantity is a Kubernetes quantity as written, with or without a final B: 512Mi, 100GiB, 2, 500m.
type Quantity string

// quantityShape bounds the digits and the exponent: working out 1e999999999 would take hours.
var quantityShape = regexp.MustCompile(`^[-+]?[0-9.]{1,32}(?:[A-Za-z]{1,2}|[eE][-+]?[0-9]{1,2})?B?$`)

// Parse reads the quantity.
func (q Quantity) Parse() (resource.Quantity, error) {
	if quantityShape.MatchString(string(q)) {
		if parsed, err := resource.ParseQuantity(strings.TrimSuffix(string(q), "B")); err == nil {
			return parsed, nil
		}
	}
	return resource.Quantity{}, fmt.Errorf("%q is not a quantity such as 512Mi, 20Gi or 2", string(q))
}

// Value returns the quantity rounded up to a whole number, or 0 if it is empty or invalid.
func (q Quantity) Value() int64 {
	parsed, _ := q.Parse()
	return parsed.Value()
}

// Milli returns the quantity in thousandths, or 0 if it is empty or invalid.
func (q Quantity) Milli() int64 {
	parsed, _ := q.Parse()
	return parsed.MilliValue()
}

// Duration is a length of time as written: 500ms, 90s, 5m, 1h30m.
type Duration string

// Value returns the duration, or 0 if it is empty or invalid.
func (d Duration) Value() time.Duration {
	parsed, _ := time.ParseDuration(string(d))
	return parsed
}
