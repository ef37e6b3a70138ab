package aws

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go"
	"golang.org/x/time/rate"

	"github.com/strake-k8s/strake/internal/provider/cost"
)

// priceList calls GetProducts of the Price List API. That one call is not worth a module of the SDK.
type priceList struct {
	config sdk.Config
	// url is the API's, and home the region that its requests are signed for.
	url, home, currency string
	limiter             *rate.Limiter
}

// newPriceList picks the nearest of the few regions that have the API. Each of them knows the prices of all.
func newPriceList(config sdk.Config) *priceList {
	l := &priceList{config: config, home: "us-east-1", currency: "USD", limiter: rate.NewLimiter(5, 10)}
	domain := "amazonaws.com"
	switch area, _, _ := strings.Cut(config.Region, "-"); area {
	case "eu":
		l.home = "eu-central-1"
	case "ap":
		l.home = "ap-south-1"
	case "cn":
		l.home, l.currency, domain = "cn-northwest-1", "CNY", "amazonaws.com.cn"
	}
	l.url = cmp.Or(configuredEndpoint(config, "Pricing"), "https://api.pricing."+l.home+"."+domain)
	return l
}

// configuredEndpoint returns the URL that the SDK's variables and files give a service, or "".
func configuredEndpoint(config sdk.Config, service string) string {
	type source interface {
		GetServiceBaseEndpoint(ctx context.Context, service string) (string, bool, error)
		GetIgnoreConfiguredEndpoints(ctx context.Context) (ignore, found bool, err error)
	}
	for _, one := range config.ConfigSources {
		s, ok := one.(source)
		if !ok {
			continue
		}
		// Both only read a field, and never fail.
		if ignore, _, _ := s.GetIgnoreConfiguredEndpoints(context.Background()); ignore {
			break
		}
		if url, found, _ := s.GetServiceBaseEndpoint(context.Background(), service); found {
			return url
		}
	}
	return sdk.ToString(config.BaseEndpoint)
}

// query asks for the products of a service that have some attributes, and says which rates to take from them.
type query struct {
	service    string
	attributes map[string]string
	rates      []wantedRate
}

// wantedRate picks a product by its family and its usage type, either of which may be empty.
type wantedRate struct {
	name, family, usage string
	// monthly turns the listed price into that of one unit for a month.
	monthly float64
}

// product is one item of a reply.
type product struct {
	Product struct {
		Family     string            `json:"productFamily"`
		Attributes map[string]string `json:"attributes"`
	} `json:"product"`
	Terms struct {
		OnDemand map[string]struct {
			Dimensions map[string]struct {
				BeginRange string            `json:"beginRange"`
				Price      map[string]string `json:"pricePerUnit"`
			} `json:"priceDimensions"`
		}
	} `json:"terms"`
}

// regionCode is in front of most regions' usage types, as in EUC1-NatGateway-Hours. Another prefix names another product.
var regionCode = regexp.MustCompile(`^(EU|[A-Z]+\d)-`)

func (w wantedRate) matches(p product) bool {
	usage := p.Product.Attributes["usagetype"]
	bare := regionCode.ReplaceAllString(usage, "")
	return (w.family == "" || w.family == p.Product.Family) && (w.usage == "" || w.usage == usage || w.usage == bare)
}

// price returns that of the first tier. AWS lists a zero for what it does not sell that way, so a zero is no price.
func (p product) price(currency string) (float64, bool) {
	for _, term := range p.Terms.OnDemand {
		for _, dimension := range term.Dimensions {
			if price, err := strconv.ParseFloat(dimension.Price[currency], 64); err == nil && price > 0 && price < 1e9 && cmp.Or(dimension.BeginRange, "0") == "0" {
				return price, true
			}
		}
	}
	return 0, false
}

type productsRequest struct {
	ServiceCode, FormatVersion string
	Filters                    []productFilter
	MaxResults                 int
	NextToken                  string `json:",omitempty"`
}

type productFilter struct{ Type, Field, Value string }

type productsReply struct {
	// PriceList has each product as JSON in a string.
	PriceList []string
	NextToken string
}

// read reads pages until it has every rate of the query, or there are no more.
func (l *priceList) read(ctx context.Context, q query) (cost.List, error) {
	if Partition(l.config.Region) == "aws-us-gov" {
		return cost.List{}, errors.New("GovCloud has no Price List API")
	}
	request := productsRequest{
		ServiceCode: q.service, FormatVersion: "aws_v1", MaxResults: 100, Filters: []productFilter{{"TERM_MATCH", "regionCode", l.config.Region}},
	}
	for field, value := range q.attributes {
		request.Filters = append(request.Filters, productFilter{"TERM_MATCH", field, value})
	}
	list := cost.List{Currency: l.currency, Rates: map[string]float64{}}
	for {
		reply, err := l.page(ctx, request)
		if err != nil {
			return list, err
		}
		for _, text := range reply.PriceList {
			var p product
			if err := json.Unmarshal([]byte(text), &p); err != nil {
				return list, fmt.Errorf("AWS's price list cannot be read: %w", err)
			}
			for _, wanted := range q.rates {
				if price, listed := p.price(l.currency); listed && wanted.matches(p) {
					list.Rates[wanted.name] = price * wanted.monthly
				}
			}
		}
		if request.NextToken = reply.NextToken; reply.NextToken == "" || len(list.Rates) == len(q.rates) {
			return list, nil
		}
	}
}

// page repeats a call that was throttled, since the whole account shares the API's rate.
func (l *priceList) page(ctx context.Context, request productsRequest) (reply productsReply, err error) {
	for attempt := 1; ; attempt++ {
		if reply, err = l.call(ctx, request); !throttled(err) || attempt == 4 {
			return reply, err
		}
		select {
		case <-time.After(time.Duration(attempt) * 200 * time.Millisecond):
		case <-ctx.Done():
			return reply, ctx.Err()
		}
	}
}

func (l *priceList) call(ctx context.Context, input productsRequest) (reply productsReply, err error) {
	request, err := l.signed(ctx, input)
	if err != nil {
		return reply, err
	}
	response, err := l.config.HTTPClient.Do(request)
	if err != nil {
		return reply, fmt.Errorf("AWS's price list cannot be reached: %w", err)
	}
	defer response.Body.Close()
	body := json.NewDecoder(io.LimitReader(response.Body, 32<<20))
	if response.StatusCode != http.StatusOK {
		var refusal struct {
			Type    string `json:"__type"`
			Message string `json:"message"`
		}
		_ = body.Decode(&refusal) // Without a body, the status stands for it.
		code := refusal.Type[strings.LastIndex(refusal.Type, "#")+1:]
		return reply, &smithy.GenericAPIError{Code: cmp.Or(code, response.Status), Message: refusal.Message}
	}
	if err := body.Decode(&reply); err != nil {
		return reply, fmt.Errorf("AWS's price list cannot be read: %w", err)
	}
	return reply, nil
}

// signed returns a request once the API's rate allows one.
func (l *priceList) signed(ctx context.Context, input productsRequest) (*http.Request, error) {
	if err := l.limiter.Wait(ctx); err != nil {
		return nil, err
	}
	body, _ := json.Marshal(input) // Text and numbers always encode.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(l.url, "/")+"/", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", "AWSPriceListService.GetProducts")
	credentials, err := l.config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	return request, v4.NewSigner().SignHTTP(ctx, credentials, request, fmt.Sprintf("%x", sha256.Sum256(body)), "pricing", l.home, time.Now())
}
