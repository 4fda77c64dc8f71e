// An HTTP service in which one kind of request calls a slow supplier, under the mutex that all requests need.
package main

import (
	"fmt"
	"log"
	"net/http"
	"sync"
	"time"
)

var (
	stock sync.Mutex
	count int
)

func restock(http.ResponseWriter, *http.Request) {
	stock.Lock()
	defer stock.Unlock()
	time.Sleep(30 * time.Millisecond)
	count += 100
}

func checkout(response http.ResponseWriter, _ *http.Request) {
	stock.Lock()
	count--
	left := count
	stock.Unlock()
	fmt.Fprintln(response, left)
}

func main() {
	http.HandleFunc("/", checkout)
	http.HandleFunc("/restock", restock)
	log.Fatal(http.ListenAndServe("127.0.0.1:18080", nil))
}
