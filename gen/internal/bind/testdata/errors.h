typedef enum { ACME_OK, ACME_NO_DEVICE } acme_status_t;
enum acme_speed { ACME_SLOW = 1 };

/* With no table, C's own value comes back. */
int acme_submit(void);
void *acme_peek(void);
enum acme_speed acme_speed_now(void);
acme_status_t acme_init(void);

/* A table that names no convention has the usual one. */
int acme_close(void);
void *acme_open(void);
