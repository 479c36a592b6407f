"""A person's browser, which can stop between the steps of a sign-in."""

import re
from typing import NamedTuple

import aiohttp
from yarl import URL


class Page(NamedTuple):
    status: int
    text: str
    location: str


class Browser:
    def __init__(self, user):
        """`user` is logged in at the authorization server. With None, access is denied there."""
        self._cookie_jar = aiohttp.CookieJar(unsafe=True)  # `unsafe` accepts the cookies of an IP address
        if user:
            self._cookie_jar.update_cookies({"user": user})

    async def open_page(self, url, form=None):
        async with (
            aiohttp.ClientSession(cookie_jar=self._cookie_jar) as session,
            session.request(
                "GET" if form is None else "POST",
                URL(url, encoded=True),
                data=form,
                headers={} if form is None else {"Origin": str(URL(url).origin())},
                allow_redirects=False,
            ) as response,
        ):
            return Page(response.status, await response.text(), response.headers.get("Location", ""))

    async def confirm_link(self, link):
        """Return the URL of the authorization request."""
        page = await self.open_page(link)
        assert page.status == 200, page.text
        form = dict(re.findall(r'name="(\w+)" value="(\w+)"', page.text))
        return (await self.open_page(link, form)).location

    async def authorize_client(self, authorization_url):
        """Return the URL of the callback."""
        page = await self.open_page(authorization_url)
        assert page.location, page.text
        return page.location

    async def sign_in(self, link):
        """Return the last page."""
        return await self.open_page(await self.authorize_client(await self.confirm_link(link)))


async def wait_for_link(slack, user, occurrence=1):
    """Return sign-in link number `occurrence` among those that Slack has shown to `user`."""

    def find_links():
        texts = [message.text for message in slack.ephemerals if message.recipient == user]
        return re.findall(r"<(http[^|]+/oauth/sign-in[^|]+)\|", "\n".join(texts))[occurrence - 1 :]

    return (await slack.wait_until(find_links, timeout=40))[0]
