package release

import (
	"fmt"
	"slices"
	"time"
)

// notice is how long before the end of support Strake warns of it.
const notice = 60 * 24 * time.Hour

// Calendar says who supports a cluster's version, and so which dates hold and how to get a newer version.
type Calendar int

// The calendars.
const (
	// Kubeadm is for a cluster that Strake makes and upgrades itself.
	Kubeadm Calendar = iota
	// OnEKS has AWS's dates.
	OnEKS
	// OnPlatform is for a platform that publishes no dates and upgrades no cluster. Kubernetes' own dates hold.
	OnPlatform
)

// NewestOnEKS returns the newest row that both EKS and Strake's Karpenter take.
func NewestOnEKS() Release {
	for _, r := range slices.Backward(table) {
		if r.EKS.Karpenter && !r.EKS.EndOfSupport.IsZero() {
			return r
		}
	}
	return Oldest()
}

// End returns the day on which a version's support ends. It is zero if the table does not tell.
func (c Calendar) End(version string) time.Time {
	r, _ := ForMinor(version)
	if c == OnEKS {
		return r.EKS.EndOfSupport
	}
	return r.EndOfLife
}

// Warning says that a version's support has ended, or ends within 60 days. Otherwise it is empty.
func (c Calendar) Warning(version string, now time.Time) string {
	number := numbers(version)
	if number == nil {
		return ""
	}
	minor, on, end := fmt.Sprintf("%d.%d", number[0], number[1]), "on", c.End(version)
	if Compare(minor, Oldest().Minor) < 0 {
		on, end = "before", c.End(Oldest().Minor)
	}
	if end.IsZero() || now.Before(end.Add(-notice)) {
		return ""
	}
	date := on + " " + end.Format(time.DateOnly)
	if c == OnEKS {
		return eksWarning(minor, date, end, now)
	}
	text := fmt.Sprintf("Kubernetes %s reached its end of life %s, and gets no more security fixes. ", minor, date)
	if now.Before(end) {
		text = fmt.Sprintf("Kubernetes %s reaches its end of life %s, and then gets no more security fixes. ", minor, date)
	}
	if c == OnPlatform {
		return text + "The platform cannot upgrade a cluster: choose a newer version for a new one"
	}
	return text + upgradeAdvice(minor, Newest().Patch)
}

func eksWarning(minor, date string, end, now time.Time) string {
	text := "EKS's standard support for Kubernetes " + minor
	switch extendedEnd := end.AddDate(1, 0, 0); {
	case now.Before(end):
		text += " ends " + date + ", and extended support costs more. "
	case Compare(minor, Oldest().Minor) < 0:
		text += " ended " + date + ". A year after that end, EKS makes no such cluster and upgrades those that exist. "
	case now.Before(extendedEnd):
		text += " ended " + date + ". Extended support costs more, and ends on " + extendedEnd.Format(time.DateOnly) + ". "
	default:
		text += " ended " + date + ", and extended support on " + extendedEnd.Format(time.DateOnly) + ". "
	}
	return text + upgradeAdvice(minor, NewestOnEKS().Minor)
}

func upgradeAdvice(minor, newest string) string {
	if Compare(minor, newest) >= 0 {
		return "Get a newer Strake, which knows later versions"
	}
	return "Use " + newest + " for a new cluster, and upgrade an existing one by one minor version at a time"
}
