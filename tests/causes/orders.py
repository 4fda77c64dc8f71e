"""A WSGI application with a slow query, a report that hogs the GIL, and a cheap health check."""

import threading

import psycopg2

own = threading.local()


def load_orders():
    if not hasattr(own, "database"):
        own.database = psycopg2.connect("")
    with own.database, own.database.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(0.05)")
        return len(cursor.fetchall())


def render_report():
    return len("".join(f"<td>{row * row}</td>" for row in range(300_000)))


def application(request, start_response):
    handler = {"/orders": load_orders, "/report": render_report}.get(request["PATH_INFO"], int)
    body = str(handler()).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
