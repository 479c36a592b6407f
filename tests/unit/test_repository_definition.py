import pytest
from yarl import URL

from agents import coder, define_deep_agent
from agents.core.errors import ConfigurationError
from agents.repositories.hosting import get_github_api_url

SHOP = {"name": "shop", "url": "https://github.com/example/shop", "token": "secret-token"}


@pytest.mark.parametrize(
    ("url", "provider", "git_url"),
    [
        (" https://GitHub.com/example/shop/\n", "github", "https://github.com/example/shop.git"),
        ("https://acme.ghe.com/example/shop.git", "github", "https://acme.ghe.com/example/shop.git"),
        ("https://gitlab.example.com/a/b/shop", "gitlab", "https://gitlab.example.com/a/b/shop.git"),
        ("https://git.example.com/shop", "git", "https://git.example.com/shop"),
    ],
)
def test_provider_is_derived_from_the_url(url, provider, git_url):
    [repository] = define_deep_agent(subagents=[coder], repositories=[SHOP | {"url": url}]).repositories
    assert (repository.provider, repository.git_url) == (provider, git_url)
    assert "secret-token" not in repr(repository)


@pytest.mark.parametrize(
    ("origin", "api_url"),
    [
        ("https://github.com", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://code.example.com", "https://code.example.com/api/v3"),
    ],
)
def test_each_edition_of_github_has_its_api_url(origin, api_url):
    assert str(get_github_api_url(URL(origin))) == api_url


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"repositories": [SHOP | {"url": "git@github.com:example/shop.git"}]}, "https:// URL"),
        ({"repositories": [SHOP | {"url": "http://git.example.com/shop"}]}, "https:// URL"),
        (
            {"repositories": [SHOP | {"url": "https://x:secret-token@github.com/a/b"}]},
            "remove the credentials",
        ),
        ({"repositories": [SHOP | {"url": "https://github.com/a/b/tree/main"}]}, "owner and name"),
        ({"repositories": [SHOP | {"name": "../shop"}]}, "name: String should match"),
        ({"repositories": [SHOP | {"channels": ["#dev"]}]}, "channels: 0: String should match"),
        ({"repositories": [SHOP | {"channel": ["C01"]}]}, "Did you mean 'channels'"),
        ({"repositories": [SHOP, SHOP | {"name": "Shop"}]}, "2 repositories are named 'shop'"),
        ({"repositories": [SHOP], "subagents": []}, "needs an agent with a shell"),
        ({"repositories": [SHOP], "sandbox": lambda: None}, "needs the bubblewrap sandbox"),
    ],
)
def test_bad_definition_names_its_cause_and_not_the_token(fields, message):
    with pytest.raises(ConfigurationError, match=message) as error:
        define_deep_agent(**{"subagents": [coder], **fields})
    assert "secret-token" not in str(error.value)
