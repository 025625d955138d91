struct acme_s { char c; long n : 3; };
int acme_f(struct acme_s *s);
