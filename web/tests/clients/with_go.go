// Makes one call with go-retryablehttp's default retries.
package main

import (
	"os"

	"github.com/hashicorp/go-retryablehttp"
)

func main() {
	request, err := retryablehttp.NewRequest(os.Args[1], os.Args[2], nil)
	if err != nil {
		panic(err)
	}
	// It ends in an error. The server's record of the attempts is the result.
	_, _ = retryablehttp.NewClient().Do(request)
}
